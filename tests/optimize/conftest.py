from tests.bench.conftest import bare as bare
