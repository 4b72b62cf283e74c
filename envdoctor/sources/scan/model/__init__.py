"""What is known of a program while it is followed: its values, its state, and the events so far."""
