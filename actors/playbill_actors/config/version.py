"""The release, which the package's metadata reads from here."""

VERSION = "0.1.0"
