"""What turns a plan of kernel calls into a schedule and its machine code."""
