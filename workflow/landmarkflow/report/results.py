class Results:
    def __init__(s,a,b): pass
