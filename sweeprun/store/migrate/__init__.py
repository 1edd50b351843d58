"""All that knows of formats 1 to 3.

Their files are upgraded as they are read, and never rewritten. So no kill can leave a folder half migrated, and one
that is read-only still opens.
"""
