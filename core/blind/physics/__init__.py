"""The image formation model: value transforms, blur operators and their Wiener inverses."""
