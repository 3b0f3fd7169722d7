"""What `Seq2Seq` and `Captioner` share."""
