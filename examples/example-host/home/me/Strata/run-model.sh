#!/bin/sh
# Stands in for the script that Strata's setup writes, which starts the server with strata-model.json.
echo "This example has no engine to start."
