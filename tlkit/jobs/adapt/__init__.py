"""`tlkit adapt`: its runs, its budget, and the advice that it ends with."""
