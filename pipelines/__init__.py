"""Messages in, outputs and changed state out, with no broker and no clock."""
