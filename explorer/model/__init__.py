"""What an explorer shows, apart from how: one snapshot of a program, and what can change it."""
