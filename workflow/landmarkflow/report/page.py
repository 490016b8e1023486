def chart_scripts(): return ""
def render(*a): return ""
