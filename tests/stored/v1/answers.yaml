version: 1
gpu: 0,1
table-mode: auto
