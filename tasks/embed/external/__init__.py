"""Running a method that is a program: its environment, its weights, its process and the files that it exchanges."""
