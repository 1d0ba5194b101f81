from math import acos, asin, atan, atan2, cos, sin, tan
