"""Linear support vector machines with an unpenalised bias."""
