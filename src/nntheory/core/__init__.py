"""What two or more papers need. Import the module you want: this package loads nothing."""
