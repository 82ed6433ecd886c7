"""Talks to the forge that holds a repository: GitHub, GitHub Enterprise, Gitea or Forgejo."""
