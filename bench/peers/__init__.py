"""What flatrank is compared with. Each peer's library is imported when it is first used."""
