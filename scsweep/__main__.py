from scsweep.cli.main import app

app(prog_name="scsweep")
