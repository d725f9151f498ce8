#!/usr/bin/env bash
# smoke_train.sh USER_DIR: in the current folder, trains and decodes with the fairseq and Python that are on PATH.
set -euo pipefail
export OMP_NUM_THREADS=1
plugin=(--user-dir "$1" --cpu)

python -c '
import random
random.seed(0)
for split, count in ("train", 200), ("valid", 19), ("test", 19):
    lines = [random.choices("abcdefgh", k=random.randint(2, 6)) for _ in range(count)]
    for lang, step in ("en", 1), ("de", -1):
        open(f"{split}.{lang}", "w").writelines(" ".join(line[::step]) + "\n" for line in lines)'
fairseq-preprocess -s en -t de --trainpref train --validpref valid --testpref test --destdir data >/dev/null
fairseq-train data "${plugin[@]}" --task aan_translation --arch transformer_aan_tiny --encoder-layers 1 --decoder-layers 1 \
    --criterion aan_cross_entropy --optimizer aan_adam --aan-fast --lr 2e-3 --max-tokens 300 --max-update 12 \
    --num-workers 0 --eval-bleu --eval-bleu-args '{"max_len_b": 8}' >train.log
for task in translation aan_translation; do
    fairseq-generate data "${plugin[@]}" --task $task --path checkpoints/checkpoint_last.pt --batch-size 16 \
        --max-len-b 8 --num-workers 0 2>&1 | tee $task.log | grep ^H- | cut -f 1,3 | sort >$task.txt
    [[ $(wc -l <$task.txt) -eq 19 ]]
done
cmp translation.txt aan_translation.txt
grep -o 'decoding with the AAN engine.*' aan_translation.log
python -c 'import sys, torch, fairseq; print("passed:", sys.version.split()[0], torch.__version__, fairseq.__file__)'
