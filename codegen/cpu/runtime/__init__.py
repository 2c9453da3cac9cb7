"""The native code that is the same for every plan: it walks a table of tasks, and shares them between threads."""
