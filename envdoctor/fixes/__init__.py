"""Works out fixes, as commands for the user's own shell and installer."""
