"""Records changes to the workspace, and puts files back."""
