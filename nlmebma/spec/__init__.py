"""The analysis file, validated and resolved into candidates."""
