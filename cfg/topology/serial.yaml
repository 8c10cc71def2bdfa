name: serial
