"""What harm a call could do, judged on the real state of the checkout."""
