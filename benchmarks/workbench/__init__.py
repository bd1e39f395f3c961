"""WorkBench, a public benchmark of office work: teach its kinds of request, and score a model on them."""
