"""Each module turns one kind of result into a document, or into a part of one."""
