#!/bin/sh
set -e
mkdir -p out
cat src/*.js > out/app.js
rm -f fixtures/*.csv
echo 'Build succeeded.'
