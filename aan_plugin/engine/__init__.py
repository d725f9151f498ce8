"""The decoding engine: ids in, ids out. It knows neither fairseq nor text. ``engine.Engine`` is the way in."""
