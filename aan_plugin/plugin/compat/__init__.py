"""All that depends on fairseq's insides or differs between its builds, and our patches to the bundled one."""
