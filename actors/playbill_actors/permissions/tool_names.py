"""The names of the built-in tools, without the cost of importing them."""

TOOL_NAMES = (
    "read_file",
    "write_file",
    "edit_file",
    "shell",
    "grep",
    "glob",
    "ask",
    "update_tasks",
    "check_env",
    "set_env",
    "load_skill",
    "spawn_agent",
    "schedule",
)
