"""Result folders: who may write them, jobs of several runs, summaries, resuming and upload."""
