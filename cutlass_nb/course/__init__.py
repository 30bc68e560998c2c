"""What the lessons need from the package: exercises, photographs, and the files of a reader's own copy."""
