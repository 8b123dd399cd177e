"""What torch's operations make of shapes and dtypes. Pure functions, which know nothing of the walk."""
