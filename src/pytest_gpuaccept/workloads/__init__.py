"""The torch code that groups share. It is imported only inside workers."""
