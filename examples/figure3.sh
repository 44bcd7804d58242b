#!/bin/sh
# Figure 3 of Rose et al. 2021: complexity over generations, and prototypes against Gabors and photographs.
#
#     sh examples/figure3.sh DATA
#
# DATA has the images in evolutions/, gabors/ and imagenet/. Its evolutions.csv has a row for each evolved image, with
# the columns id, experiment, generation and last. The figures and their tables are written to figure3/.
set -eu
data=$(cd "${1:?give the folder of data}" && pwd)
mkdir -p figure3
cd figure3

pixmetrics score "$data/evolutions" --table "$data/evolutions.csv" -m complexity -o evolutions.parquet
pixmetrics relate evolutions.parquet --trend generation --unit experiment -o generations.csv --figure generations.png

pixmetrics select evolutions.parquet --where last -o prototypes.parquet
pixmetrics score "$data/gabors" -m complexity -o Gabors.parquet
pixmetrics score "$data/imagenet" -m complexity -o photographs.parquet
pixmetrics compare Gabors.parquet prototypes.parquet photographs.parquet -m complexity -o groups.csv
pixmetrics report Gabors.parquet prototypes.parquet photographs.parquet -o groups.html --plot complexity --figure groups.png
