"""Dialogs. The modal ones ask for a decision."""
