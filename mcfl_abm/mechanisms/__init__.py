"""The rules that divide a worth among identities."""
