"""What every part shares: errors, files, languages, the config, and the process's machine."""
