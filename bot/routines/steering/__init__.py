"""How people steer a desk on its forge: pull requests and comment commands."""
