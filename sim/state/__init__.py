"""What events act on and checkpoints save. Each field has one owner, which alone changes it."""
