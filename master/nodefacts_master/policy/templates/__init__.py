"""Go templates in rules, run in a child process that has limits."""
