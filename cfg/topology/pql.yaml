name: pql
