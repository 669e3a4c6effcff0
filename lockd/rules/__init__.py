"""Pure decisions. Time and stored facts come in; changes and events go out."""
