"""Looking at files outside of any job: listings, search, editing and pipes."""
