"""Stage 1: from raw counts to the matrices that methods share."""
