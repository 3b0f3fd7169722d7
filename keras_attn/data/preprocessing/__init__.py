"""From examples to numbers: tokenizers, tf-idf and scaling."""
