"""The models that take one text, and the generation driver that `seq2seq` shares."""
