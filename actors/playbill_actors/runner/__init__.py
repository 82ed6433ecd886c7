"""The program runner: loads a program, decides its steps and performs them."""
