"""Formats whose entities are offsets into a text that stays as it is: BRAT, PubTator and BioC."""
