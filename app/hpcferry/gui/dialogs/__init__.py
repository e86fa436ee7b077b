"""The dialogs of the window. A dialog is modal when it asks the user for a decision."""
