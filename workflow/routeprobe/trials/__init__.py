"""The trials that say why an answer was wrong. Each changes one thing and asks again."""
