"""Pure checks over calls, answers and evidence. They need no run, so `audit` can use them on any transcript."""
